{{- /*
The value `affinity`, as JSON, narrowed to leave out virtual nodes. They run no DaemonSet's pod, so a
rollout would wait for them for ever.
*/ -}}
{{- define "gracecap.affinity" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- if not (include "gracecap.ifFalse" .Values.skipVirtualNodes) -}}
  {{- $real := list
    (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
    (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) -}}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
  {{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" list $affinity -}}
  {{- /* A node need match only one term, so each gets the rule. An empty term matches none, and stays so. */ -}}
  {{- range compact $terms -}}
    {{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $real) -}}
  {{- end -}}
  {{- $terms = $terms | default (list (dict "matchExpressions" $real)) -}}
  {{- $affinity = mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) -}}
{{- end -}}
{{- toJson $affinity -}}
{{- end -}}
