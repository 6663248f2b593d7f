apiVersion: v2
name: coord
description: A launcher and fault finder for distributed training on NVIDIA and Ascend nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
