"""Speaker verifiers and emotion recognisers: models joined to their front ends."""
