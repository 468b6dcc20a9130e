# envFrom beats the image, a later source beats an earlier, and env beats them all.
apiVersion: v1
kind: ConfigMap
metadata: {name: paints}
data: {COLOUR: green, SHAPE: square, RAW: $(COLOUR)}
---
apiVersion: v1
kind: Secret
metadata: {name: paints}
stringData: {COLOUR: black, CODE: "007"}
---
apiVersion: v1
kind: Pod
metadata:
  name: env-from-objects
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/configured:1
    envFrom:
    - configMapRef: {name: paints}
    - secretRef: {name: paints}
    - {prefix: OLD_, configMapRef: {name: paints}}
    - configMapRef: {name: absent, optional: true}
    env:
    - {name: SHAPE, value: $(SHAPE)-ish}
    - {name: ONE_KEY, valueFrom: {secretKeyRef: {name: paints, key: CODE}}}
    - {name: ONE_RAW, valueFrom: {configMapKeyRef: {name: paints, key: RAW}}}
    - {name: ONE_ABSENT, valueFrom: {configMapKeyRef: {name: paints, key: absent, optional: true}}}
    command: [sh, -c, 'env | grep -E "^(COLOUR|SHAPE|CODE|RAW|OLD_|ONE_)" | sort']
