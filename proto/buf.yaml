version: v2
lint:
  use:
    - STANDARD
breaking:
  use:
    - FILE
  # These follow the pinned CometBFT, and never leave a node.
  ignore:
    - priorchain/v1/abci.proto
    - priorchain/v1/comet_stores.proto
