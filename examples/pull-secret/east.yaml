apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {example.com/registry: private}
  annotations: {kubecast.io/cluster: east}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {example.com/registry: private}
  annotations: {kubecast.io/cluster: east}
---
# No label, so no copy.
apiVersion: v1
kind: Namespace
metadata:
  name: blog
  annotations: {kubecast.io/cluster: east}
