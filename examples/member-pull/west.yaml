apiVersion: v1
kind: Namespace
metadata:
  name: published
  annotations: {kubecast.io/cluster: west}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: catalogue
  namespace: published
  labels: {example.com/endpoint: "true"}
  annotations: {kubecast.io/cluster: west}
data:
  url: https://catalogue.west.example.com
---
apiVersion: v1
kind: Namespace
metadata:
  name: back-office
  annotations: {kubecast.io/cluster: west}
---
# The rule's selector matches it, but its namespace is not shared.
apiVersion: v1
kind: ConfigMap
metadata:
  name: payroll
  namespace: back-office
  labels: {example.com/endpoint: "true"}
  annotations: {kubecast.io/cluster: west}
data:
  url: https://payroll.west.example.com
