# Survival by serum free light chain. README.md in this folder says where to get the file.
name: flchain
data:
  missing: ["?"]
  label:
    time: {column: futime, range: [0, 5215]}
    event: {column: death, values: [dead], censored: [alive]}
  # chapter is left out: it is the cause of death, and gives the answer away.
  features:
    age: {range: [50, 105]}
    sex: {categories: [F, M]}
    kappa: {range: [0.1, 30], scale: log}
    lambda: {range: [0.1, 30], scale: log}
    creatinine: {range: [0.4, 12], scale: log}
    mgus: {categories: [no, yes]}
model: {kind: additive}
privacy: {epsilon: 1, delta: 1e-5}
