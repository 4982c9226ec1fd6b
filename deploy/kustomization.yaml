# Refer to this folder from a kustomization of your own, which may set `namespace` and `images`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gracecap.yaml]
