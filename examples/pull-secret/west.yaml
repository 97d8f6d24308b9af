# It has the label, but its cluster is not in production.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {example.com/registry: private}
  annotations: {kubecast.io/cluster: west}
