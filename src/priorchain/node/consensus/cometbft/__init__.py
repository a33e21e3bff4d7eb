"""The CometBFT engine: the same state machine as an ABCI application, beside a CometBFT process."""
