"""Many probes, audits or trainings from one config: resumable, here or on a Ray cluster."""
