{{- $settings := include "gracecap.settings" . | fromJson }}

{{- $security := dict
  "allowPrivilegeEscalation" false
  "readOnlyRootFilesystem" true
  "seccompProfile" (dict "type" "RuntimeDefault")
  "capabilities" (dict "drop" (list "ALL")) }}
{{- $hostPaths := list }}
{{- if $settings.pressure }}
  {{- $_ := set $security "runAsUser" 0 }}
  {{- $capabilities := list "DAC_READ_SEARCH" "KILL" }}
  {{- if .Values.pressure.countDeletedFiles }}{{ $capabilities = append $capabilities "SYS_PTRACE" }}{{ end }}
  {{- if $settings.realTime }}{{ $capabilities = append $capabilities "SYS_NICE" }}{{ end }}
  {{- $_ = set $security.capabilities "add" $capabilities }}
  {{- range concat (.Values.pressure.hostPaths | default list) (ternary (list "/home/kubernetes") list $settings.gke) }}
    {{- /* k0s keeps its kubelet's config file alone in that folder. */}}
    {{- if and (regexMatch "^/(var|(var/)?run(/.*)?|(proc|sys)(/.*)?)?$" (clean .)) (ne (clean .) "/run/k0s/kubelet") }}
      {{- fail (printf "pressure.hostPaths: %s would expose the runtime's socket or hide a mount of the chart's; name a data directory, such as /var/lib" .) }}
    {{- end }}
    {{- $hostPaths = append $hostPaths (clean .) | uniq }}
  {{- end }}
{{- else }}
  {{- $security = merge $security (dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}

{{- /* An agent that did not tolerate its own taint could never start and remove it. */}}
{{- $tolerations := .Values.tolerations | default list }}
{{- if not (has (dict "operator" "Exists") $tolerations) }}
  {{- range $settings.taints }}
    {{- $tolerations = append $tolerations (dict "key" (splitList ":" . | first) "operator" "Exists") | uniq }}
  {{- end }}
{{- end -}}

apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gracecap.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gracecap.labels" . | nindent 4 }}
  {{- with .Values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gracecap.selector" . | nindent 6 }}
  updateStrategy:
    {{- if eq .Values.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml .Values.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "gracecap.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- /* The cluster autoscaler would otherwise evict the agent just as its node drains. */}}
      annotations:
        {{- merge dict (.Values.podAnnotations | default dict) (dict "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "false") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "gracecap.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # A Service named gracecap would otherwise set GRACECAP_* variables.
      enableServiceLinks: false
      {{- if $settings.pressure }}
      hostPID: true
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with include "gracecap.affinity" . | fromJson }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- toYaml $tolerations | nindent 8 }}
      containers:
        - name: gracecap
          image: {{ include "gracecap.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "gracecap.args" . | nindent 12 }}
          env:
            {{- include "gracecap.env" . | nindent 12 }}
          ports:
            - name: http
              containerPort: {{ $settings.port }}
          {{- range $probe, $path := dict "readinessProbe" "/readyz" "livenessProbe" "/healthz" }}
          {{ $probe }}:
            {{- merge (dict "httpGet" (dict "path" $path "port" "http")) (get $.Values $probe | default dict) | toYaml | nindent 12 }}
          {{- end }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- mergeOverwrite $security (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if or $settings.pressure .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $settings.pressure }}
            - name: proc
              mountPath: /host/proc
              readOnly: true
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
            {{- end }}
            {{- range $index, $path := $hostPaths }}
            - name: host-{{ $index }}
              mountPath: {{ print "/host" $path | quote }}
              readOnly: true
              {{- /* Without it, the volumes that other pods had when the agent started would stay mounted in here. */}}
              mountPropagation: HostToContainer
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $settings.pressure .Values.extraVolumes }}
      volumes:
        {{- if $settings.pressure }}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
        {{- range $index, $path := $hostPaths }}
        - name: host-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: Directory}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
