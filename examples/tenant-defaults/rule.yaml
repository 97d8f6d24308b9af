# The quota follows its source, and a tenant's edit of it is undone.
apiVersion: kubecast.io/v1alpha1
kind: ReplicationRule
metadata:
  name: tenant-quota
  annotations: {kubecast.io/cluster: hub}
spec:
  from:
    apiVersion: v1
    kind: ResourceQuota
    namespaces: {names: [blueprints]}
  to:
    clusters: {exclude: [hub]}
    namespaces:
      selector:
        matchExpressions:
          - {key: example.com/tenant, operator: Exists}
  transform:
    patch:
      - op: replace
        path: /spec/hard/pods
        value: "{{ targetNamespace.metadata.labels['example.com/pods'] | default(source.spec.hard.pods) }}"
---
# The settings are written once, and are then the tenant's to change or delete.
apiVersion: kubecast.io/v1alpha1
kind: ReplicationRule
metadata:
  name: tenant-settings
  annotations: {kubecast.io/cluster: hub}
spec:
  mode: Once
  from:
    apiVersion: v1
    kind: ConfigMap
    namespaces: {names: [blueprints]}
  to:
    clusters: {exclude: [hub]}
    namespaces:
      selector:
        matchExpressions:
          - {key: example.com/tenant, operator: Exists}
  transform:
    labels:
      set:
        example.com/tenant: "{{ targetNamespace.metadata.labels['example.com/tenant'] }}"
