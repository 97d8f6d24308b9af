apiVersion: v1
kind: Namespace
metadata:
  name: pki
  annotations: {kubecast.io/cluster: hub}
---
apiVersion: v1
kind: Secret
metadata:
  name: internal-ca
  namespace: pki
  annotations: {kubecast.io/cluster: hub}
type: kubernetes.io/tls
stringData:
  tls.crt: |
    The CA's certificate goes here.
  tls.key: |
    Its private key goes here, and is in no copy.
---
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
