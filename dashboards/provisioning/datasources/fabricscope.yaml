# For /etc/grafana/provisioning/datasources, unless Grafana already has your Prometheus.
apiVersion: 1
datasources:
  - name: fabricscope
    uid: fabricscope
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # The longest scrape interval. Rates are taken over four of them.
      timeInterval: 30s
