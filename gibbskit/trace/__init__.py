"""The stored draws of a run, and the fingerprint of its model."""
