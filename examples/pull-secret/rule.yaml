# A namespace asks for the credential with a label. Taking the label off deletes its copy.
apiVersion: kubecast.io/v1alpha1
kind: ReplicationRule
metadata:
  name: pull-secret
  annotations: {kubecast.io/cluster: hub}
spec:
  from:
    apiVersion: v1
    kind: Secret
    namespaces: {names: [platform]}
    names: [regcred]
  to:
    clusters:
      selector:
        matchLabels: {env: prod}
    namespaces:
      selector:
        matchLabels: {example.com/registry: private}
