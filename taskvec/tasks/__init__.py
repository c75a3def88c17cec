"""What to ask a model: tasks, their files, their splits and their prompts."""

from taskvec.tasks.builtin import builtin_names
from taskvec.tasks.pairs import Pair
from taskvec.tasks.splits import Splits
from taskvec.tasks.task import Task
from taskvec.tasks.template import Template

__all__ = ["Pair", "Splits", "Task", "Template", "builtin_names"]
