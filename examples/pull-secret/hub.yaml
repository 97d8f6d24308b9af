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
  labels: {env: prod}
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: kubecast.io/v1alpha1
kind: Cluster
metadata:
  name: west
  labels: {env: staging}
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: v1
kind: Namespace
metadata:
  name: platform
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: v1
kind: Secret
metadata:
  name: regcred
  namespace: platform
  annotations: {kubecast.io/cluster: hub}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"registry.example.com": {"username": "ci", "password": "sample"}}}'
