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
    admission_source_id: {categories: [1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 20]}
    time_in_hospital: {range: [1, 14]}
    num_lab_procedures: {range: [0, 140]}
    num_medications: {range: [0, 90]}
    number_outpatient: {range: [0, 50], scale: log}
    number_emergency: {range: [0, 80], scale: log}
    number_inpatient: {range: [0, 30], scale: log}
    number_diagnoses: {range: [1, 16]}
    # Common groups of ICD-9 codes. All other codes share one more input.
    diag_1: &diagnoses
      prefix: 3
      categories: [V45, V57, V58, 8, 38, 41, 162, 197, 250, 272, 276, 280, 285, 295, 296, 305, 401, 402,
        403, 410, 411, 413, 414, 424, 425, 427, 428, 433, 434, 435, 440, 453, 486, 491, 493, 496, 507,
        518, 530, 560, 562, 571, 574, 577, 578, 584, 585, 599, 682, 707, 715, 722, 780, 786, 788, 789,
        820, 996, 997, 998]
    diag_2: *diagnoses
    diag_3: *diagnoses
    insulin: {categories: [No, Down, Steady, Up]}
    A1Cresult: {categories: [None, Norm, ">7", ">8"]}
    diabetesMed: {categories: [No, Yes]}
model: {kind: additive}
privacy: {epsilon: 2, delta: 1e-5}
