"""The models that a config of the concept toy asks for."""

from taskvec.toys.concepts.config import ConceptsConfig
from taskvec.toys.concepts.emergence import emergence_fit
from taskvec.toys.concepts.replicas import retrieval_fit
from taskvec.toys.concepts.vocabulary import draw_vocabulary
from taskvec.toys.toy import Fit

GROWTH = "growth"
EMERGENCE = "emergence-"  # followed by the regime's name


def fits(config: ConceptsConfig) -> dict[str, Fit]:
    vocabularies = [draw_vocabulary(config.data, config.seed, i)[0] for i in range(config.replicas)]
    found: dict[str, Fit] = {
        distribution: retrieval_fit(config, config.training, distribution, vocabularies)
        for distribution in config.distributions
    }
    if config.growth:
        found[GROWTH] = retrieval_fit(config, config.growth, "qa", vocabularies)
    if study := config.emergence:
        for name, regime in study.regimes.items():
            found[EMERGENCE + name] = emergence_fit(config, study, regime)
    return found
