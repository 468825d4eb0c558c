"""Training PSOD and MQP together."""
