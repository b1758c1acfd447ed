- targets: ["mgmt-01:7410"]
  labels: {fabric: main}
