# Fields of the pod as variables, which later entries see but which are not expanded themselves.
apiVersion: v1
kind: Pod
metadata:
  name: env-downward
  namespace: shop
  labels: {tier: web}
  annotations: {note: $(NAME)}
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env:
    - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: TIER, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tier']"}}}
    - {name: ABSENT, valueFrom: {fieldRef: {fieldPath: "metadata.labels['absent']"}}}
    - {name: NOTE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['note']"}}}
    - {name: ADDRESS, value: $(NAME).$(NAMESPACE)}
    command: [sh, -c, 'for v in NAME NAMESPACE NODE TIER ABSENT NOTE ADDRESS; do env | grep ^$v=; done']
