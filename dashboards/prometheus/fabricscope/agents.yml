# Every host, and every poller.
- targets: ["gpu-01:7412", "gpu-02:7412", "poller-1:7412"]
  labels: {fabric: main}
