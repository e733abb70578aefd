apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: widget-system
namePrefix: widget-
resources: [../crd, ../rbac, ../manager, ../webhook, ../certmanager]
