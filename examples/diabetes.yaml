# Readmission within 30 days. README.md in this folder says where to get the file.
name: diabetes
data:
  person: patient_nbr
  missing: ["?"]
  label:
    column: readmitted
    classes: {later or never: [NO, ">30"], within 30 days: ["<30"]}
  features:
    age:
      categories: ["[0-10)", "[10-20)", "[20-30)", "[30-40)", "[40-50)", "[50-60)", "[60-70)",
        "[70-80)", "[80-90)", "[90-100)"]
    discharge_disposition_id:
      categories: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
        24, 25, 26, 27, 28, 29, 30]
    time_in_hospital: {range: [1, 14]}
    num_medications: {range: [1, 40]}
    number_emergency: {range: [0, 4]}
    number_inpatient: {range: [0, 5]}
    number_diagnoses: {range: [1, 9]}
    A1Cresult: {categories: [None, Norm, ">7", ">8"]}
    diabetesMed: {categories: [No, Yes]}
model: {kind: logistic}
privacy: {epsilon: 2, delta: 1e-5}
