{{- $settings := include "gracecap.settings" . | fromJson }}
{{- if $settings.confined }}
{{- $owned := list }}
{{- range $settings.taints }}
  {{- $key := splitList ":" . | first }}
  {{- $owned = append $owned . }}
  {{- if and $settings.restore (ne $key .) }}
    {{- $owned = append $owned (print $key ":NoSchedule") }}
  {{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "gracecap.fullname" . | quote }}
  labels:
    {{- include "gracecap.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      {{- if $settings.backstop }}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
      {{- end }}
  matchConditions:
    - name: is-the-agent
      expression: >-
        {{- if .Values.admissionPolicy.anyNamespace }}
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        request.userInfo.username.endsWith({{ print ":" (include "gracecap.serviceAccount" .) | toJson }})
        {{- else }}
        request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" .Release.Namespace (include "gracecap.serviceAccount" .) | toJson }}
        {{- end }}
  variables:
    # The token's claim, which the API server signs: a list of one name, or empty.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: isPod
      expression: request.resource.resource == 'pods'
    - name: isDelete
      expression: request.operation == 'DELETE'
    # As plain maps, so that fields added by a later Kubernetes are compared too.
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    - name: taintsBefore
      expression: variables.before.spec.?taints.orValue([])
    - name: taintsAfter
      expression: variables.after.spec.?taints.orValue([])
    - name: owned
      expression: >-
        {{ uniq $owned | toJson }}
  validations:
    - message: gracecap needs a token that is bound to a pod on a node
      reason: Forbidden
      expression: size(variables.ownNode) == 1

    - message: gracecap may change only its own node
      reason: Forbidden
      expression: variables.isPod || request.name in variables.ownNode
    # The server itself rewrites managedFields on every change.
    - message: gracecap may not change a node's metadata
      reason: Forbidden
      expression: >-
        variables.isPod || [variables.before, variables.after].all(node, node.metadata.all(field,
          field == 'managedFields' || variables.before.metadata[?field] == variables.after.metadata[?field]))
    - message: gracecap may change nothing in a node's spec but taints
      reason: Forbidden
      expression: >-
        variables.isPod || [variables.before, variables.after].all(node, node.spec.all(field,
          field == 'taints' || variables.before.spec[?field] == variables.after.spec[?field]))
    - message: gracecap may change only its own taints
      reason: Forbidden
      expression: >-
        variables.isPod ||
        variables.taintsBefore.filter(t, !(t.key in variables.owned || t.key + ':' + t.effect in variables.owned)) ==
        variables.taintsAfter.filter(t, !(t.key in variables.owned || t.key + ':' + t.effect in variables.owned))
    {{- if $settings.restore }}
    - message: gracecap may add its taints only as NoSchedule
      reason: Forbidden
      expression: variables.isPod || variables.taintsAfter.all(t, t in variables.taintsBefore || t.effect == 'NoSchedule')
    {{- else }}
    - message: gracecap may only remove its taints
      reason: Forbidden
      expression: variables.isPod || variables.taintsAfter.all(t, t in variables.taintsBefore)
    {{- end }}

    - message: gracecap may touch only pods of its own node
      reason: Forbidden
      expression: >-
        !variables.isPod || variables.before.spec.?nodeName.orValue('') in variables.ownNode
    {{- if $settings.backstop }}
    - message: gracecap may change nothing of a pod but its DisruptionTarget condition
      reason: Forbidden
      expression: >-
        !variables.isPod || variables.isDelete || (
          [variables.before, variables.after].all(pod,
            pod.metadata.all(field, field == 'managedFields' || variables.before.metadata[?field] == variables.after.metadata[?field]) &&
            pod.status.all(field, field == 'conditions' || variables.before.status[?field] == variables.after.status[?field])) &&
          variables.before.status.?conditions.orValue([]).filter(c, c.type != 'DisruptionTarget') ==
          variables.after.status.?conditions.orValue([]).filter(c, c.type != 'DisruptionTarget'))
    {{- else }}
    - message: gracecap may delete only pods that are already terminating
      reason: Forbidden
      expression: >-
        !variables.isPod || has(variables.before.metadata.deletionTimestamp)
    {{- end }}
    - message: gracecap may not force-delete a pod
      reason: Forbidden
      expression: >-
        !variables.isDelete || dyn(request.options).?gracePeriodSeconds.orValue(0) >= 1
        {{- if $settings.backstop }}
        {{- /* For a finished pod the server sets the period to 0 before it asks the policy. */}}
        || variables.before.status.?phase.orValue('') in ['Succeeded', 'Failed']
        {{- end }}
    - message: gracecap may not set a propagation policy, which changes a pod's finalizers
      reason: Forbidden
      expression: >-
        !variables.isDelete || !(has(dyn(request.options).propagationPolicy) || has(dyn(request.options).orphanDependents))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "gracecap.fullname" . | quote }}
  labels:
    {{- include "gracecap.labels" . | nindent 4 }}
spec:
  policyName: {{ include "gracecap.fullname" . | quote }}
  validationActions: [Deny]
{{- end }}
