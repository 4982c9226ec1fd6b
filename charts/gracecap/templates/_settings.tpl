{{- /*
The settings that the rest of the chart depends on, as JSON, taken from values and extraArgs together.
Were a flag in extraArgs overlooked, RBAC or the policy would refuse the agent and its node would stay tainted.
*/ -}}
{{- define "gracecap.settings" -}}
{{- $values := .Values -}}
{{- $switches := dict
  "no-pressure" (not $values.pressure.enabled)
  "dry-run" $values.dryRun
  "real-time" (ne (toString $values.realTime) "false")
  "restore-taint" $values.restoreTaint
  "taint-eviction-backstop" $values.taintEvictionBackstop -}}
{{- $given := dict "listen" list -}}
{{- range $flag, $_ := include "gracecap.lists" (list $values true) | fromJson -}}
  {{- $_ := set $given $flag list -}}
{{- end -}}

{{- $extraFlags := list -}}
{{- $awaiting := "" -}}
{{- range $argument := $values.extraArgs -}}
  {{- if $awaiting -}}
    {{- $argument = printf "--%s=%v" $awaiting $argument -}}
    {{- $awaiting = "" -}}
  {{- end -}}
  {{- $argument = toString $argument -}}
  {{- if regexMatch "^--[a-z-]+\\s" $argument -}}
    {{- fail (printf "extraArgs: %q is one argument with a space in it; write --flag=value" $argument) -}}
  {{- end -}}
  {{- $flag := regexFind "^--[^=]+" $argument | trimPrefix "--" -}}
  {{- $extraFlags = append $extraFlags $flag -}}
  {{- $hasValue := contains "=" $argument -}}
  {{- $value := (splitn "=" 2 $argument)._1 -}}
  {{- if hasKey $switches $flag -}}
    {{- if and $hasValue (not (has $value (list "true" "false"))) -}}
      {{- fail (printf "extraArgs: %q is not valid; write --%s, --%s=true or --%s=false" $argument $flag $flag $flag) -}}
    {{- end -}}
    {{- $_ := set $switches $flag (ne $value "false") -}}
  {{- else if and (hasKey $given $flag) $hasValue -}}
    {{- $items := splitList (ternary ";" "," (hasSuffix "-selector" $flag)) $value -}}
    {{- $_ := set $given $flag (concat (get $given $flag) $items) -}}
  {{- else if hasKey $given $flag -}}
    {{- $awaiting = $flag -}}
  {{- end -}}
{{- end -}}
{{- if $awaiting -}}
  {{- fail (printf "extraArgs: --%s needs a value" $awaiting) -}}
{{- end -}}

{{- $pressure := not (get $switches "no-pressure") -}}
{{- $lists := include "gracecap.lists" (list $values $pressure) | fromJson -}}
{{- range $flag, $items := $lists -}}
  {{- $_ := set $lists $flag (concat $items (get $given $flag) | uniq) -}}
{{- end -}}

{{- $taints := $lists.taint | default (list "startup-taint.cluster-autoscaler.kubernetes.io/gracecap") -}}
{{- range $taints -}}
  {{- if not (regexMatch "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?(:(NoSchedule|PreferNoSchedule|NoExecute))?$" .) -}}
    {{- fail (printf "taints or --taint: %q is not KEY or KEY:EFFECT, such as example.com/starting:NoSchedule" .) -}}
  {{- end -}}
{{- end -}}
{{- $gateKinds := list -}}
{{- range get $lists "wait-for" -}}
  {{- if not (regexMatch "^((csi-driver|condition|no-taint)=[^,\\s]+|daemonset=[^,/:\\s]+/[^,/:\\s]+(:always)?)$" .) -}}
    {{- fail (printf "waitFor or --wait-for: %q is not csi-driver=NAME, daemonset=NAMESPACE/NAME[:always], condition=TYPE[=STATUS] or no-taint=KEY" .) -}}
  {{- end -}}
  {{- $gateKinds = append $gateKinds (splitList "=" . | first) -}}
{{- end -}}

{{- $listen := last $given.listen | default (printf "[::]:%d" (int $values.port)) -}}
{{- if not (regexMatch "^(0\\.0\\.0\\.0|\\[::\\]):[1-9][0-9]*$" $listen) -}}
  {{- fail (printf "extraArgs: the kubelet's probes cannot reach --listen=%s; set the value port instead" $listen) -}}
{{- end -}}

{{- /* Argo CD takes the provider's suffix off the version, but passes on the server's APIs. */ -}}
{{- $version := .Capabilities.KubeVersion.Version -}}
{{- dict
  "extraFlags" $extraFlags
  "lists" $lists
  "pressure" $pressure
  "dryRun" (get $switches "dry-run")
  "realTime" (get $switches "real-time")
  "deletes" (and (or $pressure (get $switches "taint-eviction-backstop")) (not (get $switches "dry-run")))
  "restore" (get $switches "restore-taint")
  "backstop" (get $switches "taint-eviction-backstop")
  "taints" $taints
  "gates" (get $lists "wait-for")
  "gateKinds" $gateKinds
  "listen" $listen
  "port" (splitList ":" $listen | last)
  "gke" (or $values.gke (contains "-gke" $version) (.Capabilities.APIVersions.Has "nodemanagement.gke.io/v1alpha1"))
  "confined" (and $values.admissionPolicy.enabled (semverCompare ">=1.30.0-0" $version))
  | toJson -}}
{{- end -}}
