"""The source of the Grafana dashboards. Each has a module, and `main` lists them."""
