apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sessions.ctrbox.internal
spec:
  group: ctrbox.internal
  scope: Namespaced
  names: { kind: Session, plural: sessions, singular: session }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Says which replica has the session of one name and one owner. Only ctrbox writes it.
          type: object
          properties:
            # Helm never upgrades a definition, so a later ctrbox must be able to add a field without that.
            spec: { type: object, x-kubernetes-preserve-unknown-fields: true }
      additionalPrinterColumns:
        - { name: Replica, type: string, jsonPath: .spec.replica }
        - { name: Owner, type: string, jsonPath: .spec.owner }
        - { name: Expired, type: boolean, jsonPath: .spec.expired }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicas.ctrbox.internal
spec:
  group: ctrbox.internal
  scope: Namespaced
  names: { kind: Replica, plural: replicas, singular: replica }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Says where the other replicas reach this one. Only ctrbox writes it.
          type: object
          properties:
            spec: { type: object, x-kubernetes-preserve-unknown-fields: true }
      additionalPrinterColumns:
        - { name: Address, type: string, jsonPath: .spec.address }
        - { name: Draining, type: boolean, jsonPath: .spec.draining }
