"""The Central Interface Agent: what the archipelago knows."""
