{{- if .Values.rbac.create }}
{{- $settings := include "gracecap.settings" . | fromJson -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gracecap.fullname" . | quote }}
  labels:
    {{- include "gracecap.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if or $settings.pressure $settings.backstop (has "daemonset" $settings.gateKinds) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch{{ if $settings.deletes }}, delete{{ end }}]
  {{- end }}
  {{- if and $settings.backstop $settings.deletes }}
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- end }}
  {{- if $settings.pressure }}
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  {{- end }}
  {{- if has "daemonset" $settings.gateKinds }}
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames:
      {{- range $settings.gates }}
      {{- if hasPrefix "daemonset=" . }}
      - {{ base . | trimSuffix ":always" | quote }}
      {{- end }}
      {{- end }}
    verbs: [get]
  {{- end }}
  {{- if has "csi-driver" $settings.gateKinds }}
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "gracecap.fullname" . | quote }}
  labels:
    {{- include "gracecap.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "gracecap.fullname" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gracecap.serviceAccount" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
