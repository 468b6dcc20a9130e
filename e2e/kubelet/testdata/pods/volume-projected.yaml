# A projected volume joins its sources; an item's mode beats defaultMode.
apiVersion: v1
kind: Pod
metadata:
  name: volume-projected
  labels: {tier: web}
spec:
  restartPolicy: Never
  volumes:
  - name: v
    projected:
      defaultMode: 0440
      sources:
      - downwardAPI:
          items: [{path: tier, fieldRef: {fieldPath: "metadata.labels['tier']"}}]
      - downwardAPI:
          items: [{path: deep/namespace, mode: 493, fieldRef: {fieldPath: metadata.namespace}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'ls /v; stat -L -c "%n %a %u:%g" /v/tier /v/deep /v/deep/namespace /tier; cat /tier; echo']
    volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /tier, subPath: tier}]
