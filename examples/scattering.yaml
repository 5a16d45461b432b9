# Fashion-MNIST, from scattering features. README.md in this folder has the commands.
name: fashion
data:
  image: {shape: [1, 28, 28]}
  label: {classes: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
model: {kind: scattering}
privacy: {epsilon: 3, delta: 1e-5}
