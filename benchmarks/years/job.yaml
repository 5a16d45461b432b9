# Readmission within 30 days, for a model that is refreshed every month.
name: diabetes
data:
  person: patient_nbr
  missing: ["?"]
  label:
    column: readmitted
    classes: {later or never: [NO, ">30"], within 30 days: ["<30"]}
  # Every input carries noise, so those of examples/diabetes.yaml that tell least are left out.
  features:
    discharge_disposition_id:
      categories: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
        24, 25, 26, 27, 28, 29, 30]
    diabetesMed: {categories: [No, Yes]}
    time_in_hospital: {range: [1, 14]}
    number_emergency: {range: [0, 80], scale: log}
    number_inpatient: {range: [0, 30], scale: log}
    number_diagnoses: {range: [1, 16]}
  holdout: 0.1
model: {kind: logistic}
privacy: {epsilon: 4, delta: 1e-5}
# With two classes, neither will be erased, so a small reserve is enough.
erasure: {reserve: 0.1}
refresh: {times: 12, every_days: 30}
