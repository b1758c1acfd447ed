# The name must be one that `fabricscope ca init` was given.
- targets: ["mgmt-01:7411"]
  labels: {fabric: main}
