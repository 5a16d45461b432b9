# Who takes up a term deposit. README.md in this folder says where to get the file.
name: bank
data:
  label: {column: y, classes: [no, yes]}
  # duration is left out: it is known only after the call, and gives the answer away.
  features:
    age: {range: [18, 95]}
    job:
      categories: [admin., blue-collar, entrepreneur, housemaid, management, retired, self-employed,
        services, student, technician, unemployed, unknown]
    marital: {categories: [divorced, married, single]}
    education: {categories: [primary, secondary, tertiary, unknown]}
    default: {categories: [no, yes]}
    balance: {range: [-10000, 200000], scale: log}
    housing: {categories: [no, yes]}
    loan: {categories: [no, yes]}
    contact: {categories: [cellular, telephone, unknown]}
    day: {range: [1, 31]}
    month: {categories: [jan, feb, mar, apr, may, jun, jul, aug, sep, oct, nov, dec]}
    campaign: {range: [1, 70], scale: log}
    pdays: {range: [0, 900], missing: [-1]}
    previous: {range: [0, 60], scale: log}
    poutcome: {categories: [failure, other, success, unknown]}
model: {kind: additive}
privacy: {epsilon: 2, delta: 1e-5}
