"""Stage 1 (Sections 3.1 and 3.2): what is in the image, where, and how it has changed.

The paper                                      File
The ViT, X = ViT(x)                            encoder.py
Detection, classification and progression      heads.py
L_d, L_c, L_p and L_S1                         `loss_sums` in heads.py

Beyond its equations
From probabilities to decisions                thresholds.py, calibration.py and operating_points.py
A trained Stage 1, and its training            predictor.py and training.py
Heads over patches; sides and maps             patch_heads.py, locator.py and side_training.py
Pre-training on labels, and carrying it over   pretraining.py, label_heads.py, label_predictor.py and transfer.py
The feature cache                              image_sources.py
Refusing what is no chest film                 film_check.py and film_examples.py
"""
