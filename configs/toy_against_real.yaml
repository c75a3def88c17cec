# For analyses/toy_against_real.py.
out: runs/toy-against-real
base: {}
toys: [concepts, facts, softmax, depth, categorical]
audits: configs/audit_models.yaml
