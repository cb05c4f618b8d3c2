# An overlay may set namespace, images and replicas. It must not rename the objects, because the
# pods find each other by name. The head of warren.yaml has the command that creates their Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - warren.yaml
