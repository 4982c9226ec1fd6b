{{- /*
An image ignores a variable that it does not know, but refuses to start with such a flag. So each
setting that can restrict the agent is in one of these two tables, and is passed as a flag. That includes
the defaults --all-pods-stateless=false and --stand-ins=false, since older images had others.
*/ -}}

{{- /* Each repeatable flag, with the items that the values give it. Takes (list VALUES PRESSURE). */ -}}
{{- define "gracecap.lists" -}}
{{- $values := first . -}}
{{- $lists := dict
  "taint" $values.taints
  "wait-for" $values.waitFor
  "exclude-namespace" $values.excludeNamespaces
  "exclude-selector" $values.excludeSelector
  "enforce-namespace" $values.enforceNamespaces -}}
{{- if last . -}}
{{- $lists = merge $lists (dict
  "stateless-selector" $values.statelessSelector
  "eviction-hard" $values.evictionHard
  "eviction-soft" $values.evictionSoft
  "eviction-soft-grace-period" $values.evictionSoftGracePeriod
  "eviction-minimum-reclaim" $values.evictionMinimumReclaim) -}}
{{- end -}}
{{- range $flag, $items := $lists -}}
  {{- $_ := set $lists $flag (ternary $items (list $items | compact) (kindIs "slice" $items)) -}}
{{- end -}}
{{- toJson $lists -}}
{{- end -}}

{{- /* Each flag that takes one value, with that value or "". Takes (list VALUES PRESSURE). */ -}}
{{- define "gracecap.limits" -}}
{{- $values := first . -}}
{{- $limits := dict
  "dry-run" (ternary "true" "" $values.dryRun)
  "no-pressure" (ternary "" "true" $values.pressure.enabled) -}}
{{- if last . -}}
{{- $limits = merge $limits (dict
  "act-ahead" (include "gracecap.ifFalse" $values.actAhead)
  "protect-healthy-pods" (include "gracecap.ifFalse" $values.protectHealthyPods)
  "stand-ins" (ternary "" "false" ($values.standIns | default false))
  "all-pods-stateless" (ternary "" "false" ($values.allPodsStateless | default false))
  "include-stopping-pods" (include "gracecap.ifFalse" $values.includeStoppingPods)
  "last-call-lead" (include "gracecap.text" $values.lastCallLead)
  "min-mem-available" (include "gracecap.text" $values.minMemAvailable)
  "eviction-max-pod-grace-period" (include "gracecap.text" $values.evictionMaxPodGracePeriod)) -}}
{{- end -}}
{{- toJson $limits -}}
{{- end -}}

{{- /* The container's arguments. */ -}}
{{- define "gracecap.args" -}}
{{- $values := .Values -}}
{{- $settings := include "gracecap.settings" . | fromJson -}}
{{- $lists := include "gracecap.lists" (list $values $settings.pressure) | fromJson -}}
{{- $limits := include "gracecap.limits" (list $values $settings.pressure) | fromJson -}}

{{- range $values.extraEnv -}}
  {{- $flag := .name | trimPrefix "GRACECAP_" | lower | replace "_" "-" -}}
  {{- if eq .name (include "gracecap.variable" $flag) -}}
    {{- if get $settings.lists $flag -}}
      {{- fail (printf "extraEnv: %s would be lost, since a value or extraArgs also sets --%s; give it there instead" .name $flag) -}}
    {{- end -}}
    {{- /* Kubernetes fills in $(NAME), except for an optional variable that turns out to be missing. */ -}}
    {{- $reference := ternary "" (printf "$(%s)" .name) (contains `"optional":true` (toJson .valueFrom)) -}}
    {{- if hasKey $lists $flag }}{{ $_ := set $lists $flag (list $reference | compact) }}{{ end -}}
    {{- if hasKey $limits $flag }}{{ $_ := set $limits $flag $reference }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- $args := list "run" -}}
{{- range $flag, $value := $limits -}}
  {{- if and $value (not (has $flag $settings.extraFlags)) -}}
    {{- $args = append $args (printf "--%s=%s" $flag $value) -}}
  {{- end -}}
{{- end -}}
{{- range $flag, $items := $lists -}}
  {{- range $items }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end -}}
{{- end -}}
{{- concat $args ($values.extraArgs | default list | toStrings) | toYaml -}}
{{- end -}}

{{- /* The variable of a flag. */ -}}
{{- define "gracecap.variable" -}}
GRACECAP_{{ upper . | replace "-" "_" }}
{{- end -}}

{{- /* For a switch that is on by default. `helm upgrade --reuse-values` leaves a newer value unset. */ -}}
{{- define "gracecap.ifFalse" -}}
{{- if eq (toString .) "false" }}false{{ end -}}
{{- end -}}

{{- /* A string as it is, and a whole number in digits: Helm would print 20260101 as 2.0260101e+07. */ -}}
{{- define "gracecap.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ int64 . }}{{ end -}}
{{- end -}}
