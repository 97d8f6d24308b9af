apiVersion: kubecast.io/v1alpha1
kind: Cluster
metadata:
  name: hub
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: kubecast.io/v1alpha1
kind: Cluster
metadata:
  name: east
  annotations: {kubecast.io/cluster: hub}
---
# Take the share away, and east's copies go.
apiVersion: kubecast.io/v1alpha1
kind: Cluster
metadata:
  name: west
  annotations: {kubecast.io/cluster: hub}
spec:
  shares:
    - kind: ConfigMap
      namespaces: {names: [published]}
      clusters: {names: [east]}
