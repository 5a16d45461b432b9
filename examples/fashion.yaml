# Fashion-MNIST with the plug-in edges.py. README.md in this folder has the commands.
name: fashion
data:
  image: {shape: [1, 28, 28]}
  label: {classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
model:
  kind: plugin
  plugin: {name: edges, sha256: bb48ef51fe2b9848f1cb23a5245e447a5e7d4f88fbe0999921eff6b45ab00091}
privacy: {epsilon: 3, delta: 1e-5}
