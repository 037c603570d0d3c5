"""The one rollout loop. Simulators run in workers, and the policy answers those that are ready."""
