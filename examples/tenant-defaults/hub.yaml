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
apiVersion: kubecast.io/v1alpha1
kind: Cluster
metadata:
  name: west
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: v1
kind: Namespace
metadata:
  name: blueprints
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tenant
  namespace: blueprints
  annotations: {kubecast.io/cluster: hub}
spec:
  hard:
    pods: "20"
    requests.memory: 16Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: blueprints
  annotations: {kubecast.io/cluster: hub}
data:
  logLevel: info
