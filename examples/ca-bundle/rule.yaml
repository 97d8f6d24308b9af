# A template replaces the whole object, so a copy holds only what is written here.
apiVersion: kubecast.io/v1alpha1
kind: ReplicationRule
metadata:
  name: ca-bundle
  annotations: {kubecast.io/cluster: hub}
spec:
  from:
    apiVersion: v1
    kind: Secret
    namespaces: {names: [pki]}
    names: [internal-ca]
  to:
    clusters: {}
    namespaces:
      selector:
        matchLabels: {example.com/trust: internal}
    name: "{{ source.metadata.name }}-bundle"
  transform:
    template:
      apiVersion: v1
      kind: ConfigMap
      data:
        ca.crt: "{{ source.data['tls.crt'] | b64decode }}"
        ca.sha256: "{{ source.data['tls.crt'] | b64decode | sha256 }}"
