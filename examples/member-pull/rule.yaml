# This rule lives in east, so it can write only there, and reads only what west shares.
apiVersion: kubecast.io/v1alpha1
kind: ReplicationRule
metadata:
  name: member-pull
  annotations: {kubecast.io/cluster: east}
spec:
  from:
    apiVersion: v1
    kind: ConfigMap
    clusters: {names: [west]}
    selector:
      matchLabels: {example.com/endpoint: "true"}
  to:
    clusters: {names: [east]}
    namespaces: {names: [upstreams]}
    name: "{{ sourceCluster.metadata.name }}-{{ source.metadata.name }}"
