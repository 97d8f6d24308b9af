# The accounts of one cluster's watcher and applier, with the rights to replicate Secrets and
# ConfigMaps. For another kind, add a ClusterRole with the label that the last two here have:
# sources need get, list and watch; targets also create, update, patch and delete, and for
# copyStatus patch on their status.
apiVersion: v1
kind: Namespace
metadata: {name: kubecast-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watcher, namespace: kubecast-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: applier, namespace: kubecast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leases, namespace: kubecast-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leases, namespace: kubecast-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leases}
subjects:
  - {kind: ServiceAccount, name: watcher, namespace: kubecast-system}
  - {kind: ServiceAccount, name: applier, namespace: kubecast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kubecast:watcher"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {kubecast.io/aggregate-to-watcher: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubecast:watcher"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubecast:watcher"}
subjects:
  - {kind: ServiceAccount, name: watcher, namespace: kubecast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "kubecast:applier"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {kubecast.io/aggregate-to-applier: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "kubecast:applier"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubecast:applier"}
subjects:
  - {kind: ServiceAccount, name: applier, namespace: kubecast-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecast:watcher-base
  labels: {kubecast.io/aggregate-to-watcher: "true"}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [kubecast.io], resources: [replicationrules, clusters], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecast:applier-base
  labels: {kubecast.io/aggregate-to-applier: "true"}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [kubecast.io], resources: [replicationrules, clusters], verbs: [list, watch]}
  - {apiGroups: [kubecast.io], resources: [replicationrules/status, clusters/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecast:sources
  labels: {kubecast.io/aggregate-to-watcher: "true"}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecast:targets
  labels: {kubecast.io/aggregate-to-applier: "true"}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
