"""The parts that several kinds build their public estimators from."""
