{{- /* Every setting is in the environment, even one that is also a flag, so that `kubectl exec … status` has it. */ -}}
{{- define "gracecap.env" -}}
{{- $values := .Values -}}
{{- $settings := include "gracecap.settings" . | fromJson -}}
{{- $env := dict -}}
{{- range $flag, $value := include "gracecap.limits" (list $values $settings.pressure) | fromJson -}}
  {{- $_ := set $env (include "gracecap.variable" $flag) $value -}}
{{- end -}}
{{- range $flag, $items := $settings.lists -}}
  {{- $_ := set $env (include "gracecap.variable" $flag) (join (ternary ";" "," (hasSuffix "-selector" $flag)) $items) -}}
{{- end -}}
{{- $env = mergeOverwrite $env (dict
  "GRACECAP_LISTEN" $settings.listen
  "GRACECAP_LOG_FORMAT" $values.logFormat
  "GRACECAP_TAINT" (join "," $settings.taints)
  "GRACECAP_GATE_SETTLE" $values.gateSettle
  "GRACECAP_TAINT_TIMEOUT" $values.taintTimeout
  "GRACECAP_ON_TAINT_TIMEOUT" $values.onTaintTimeout
  "GRACECAP_RESTORE_TAINT" (ternary "true" "" $settings.restore)
  "GRACECAP_RESTORE_TAINT_AFTER" $values.restoreTaintAfter
  "GRACECAP_TAINT_EVICTION_BACKSTOP" (ternary "true" "" $settings.backstop)
  "GRACECAP_DRY_RUN" (ternary "true" "" $settings.dryRun)
  "GRACECAP_EXPECT_CONFINEMENT" (ternary "true" "" $settings.confined)
  "GRACECAP_NO_PRESSURE" (ternary "" "true" $settings.pressure)) -}}
{{- if $settings.pressure -}}
{{- $env = mergeOverwrite $env (dict
  "GRACECAP_HOST_ROOT" "/host"
  "GRACECAP_ALL_PODS_STATELESS" (ternary "true" "" ($values.allPodsStateless | default false))
  "GRACECAP_STAND_INS" (ternary "true" "false" ($values.standIns | default false))
  "GRACECAP_ENFORCE_OVERDUE" (ternary "true" "" $values.enforceOverdue)
  "GRACECAP_REAL_TIME" (ternary "" "false" $settings.realTime)) -}}
{{- end -}}

{{- $reserved := dict
  "GRACECAP_TAINT" "taints"
  "GRACECAP_WAIT_FOR" "waitFor"
  "GRACECAP_RESTORE_TAINT" "restoreTaint"
  "GRACECAP_TAINT_EVICTION_BACKSTOP" "taintEvictionBackstop"
  "GRACECAP_NO_PRESSURE" "pressure.enabled"
  "GRACECAP_DRY_RUN" "dryRun"
  "GRACECAP_REAL_TIME" "realTime"
  "GRACECAP_LISTEN" "port" -}}
{{- range $values.extraEnv -}}
  {{- if hasKey $reserved .name -}}
    {{- fail (printf "extraEnv: the chart must know %s; set the value %s instead" .name (get $reserved .name)) -}}
  {{- end -}}
  {{- $_ := unset $env .name -}}
{{- end -}}

- name: GRACECAP_NODE_NAME
  valueFrom:
    fieldRef:
      fieldPath: spec.nodeName
{{- range $name, $value := $env }}
{{- if $value }}
- name: {{ $name }}
  value: {{ $value | quote }}
{{- end }}
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}
