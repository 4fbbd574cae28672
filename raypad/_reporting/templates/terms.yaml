# The terms of each page, in the order of its definitions. See `Term` in glossary.py.
report.html:
  - name: Bona fide
    meaning: genuine
    definition: An image of a genuine card, honestly shown. Any other image is an attack.
  - name: Species
    pattern: "[Ss]pecies"
    meaning: kinds of attack
    definition: A kind of attack, such as a print, a photo of a screen, or a card with parts replaced.
  - name: Threshold
    meaning: the score that divides accepted from rejected
    definition: >-
      The setting of a detector: the score that divides accepted images from rejected ones. A stricter one stops more
      attacks and turns away more genuine cards. One that was chosen on the test images themselves flatters the detector.
  - name: APCER
    meaning: attack presentation classification error rate, the share of attacks let through
    definition: "Attack presentation classification error rate: attacks accepted / attacks."
  - name: BPCER
    meaning: bona fide presentation classification error rate, the share of genuine cards turned away
    definition: "Bona fide presentation classification error rate: bona fide images rejected / bona fide images."
  - name: BPCER_AP
    pattern: BPCER\d+(?:/\d+)?
    meaning: the share of genuine cards turned away when 1 attack in {} may pass
    definition: >-
      The lowest BPCER among thresholds that let at most 1 attack in AP pass. So BPCER20 is not 20%: it is the BPCER at
      an APCER of 5%. BPCER10 is that at 10%, and BPCER100 at 1%. Tied scores are never split.
  - name: EER
    meaning: equal error rate, where both kinds of error are equally common
    definition: >-
      Equal error rate: where the straight line between two neighbouring points of the curve meets APCER = BPCER.
      Its threshold is that of the nearer point.
  - name: AV_rank
    meaning: the share of genuine cards turned away, averaged over three strict settings; lower is better
    definition: >-
      0.2 BPCER10 + 0.3 BPCER20 + 0.5 BPCER100. It is an error rate, not an accuracy: 0% is perfect, and a blind guess
      gets 96%. Models are ranked by it, and equals share a rank.
  - name: AUC
    meaning: area under the curve; unlike the error rates, higher is better, and 50% is a guess
    definition: >-
      Area under the curve: the chance that the model finds a random attack more suspect than a random bona fide image.
      It runs the other way from the error rates: 100% (or 1) is perfect, and 50% (or 0.5) is a guess.
  - name: DET
    meaning: detection error trade-off, one kind of error against the other
    definition: "Detection error trade-off: BPCER against APCER, for every threshold. Nearer the lower left is better."
  - name: Pooled
    meaning: with all kinds of attack counted together
    definition: With all attacks as one class, so that the most numerous species weighs most.
  - name: Worst species
    pattern: "[Ww]orst species"
    meaning: each rate taken from the kind of attack that makes it highest
    definition: The largest value of each rate over the attack species, after ISO/IEC 30107-3, and AV_rank from those.
  - name: Slice
    meaning: a part of the images, such as one country's
    definition: The images that share a value, such as one country's.
  - name: Baseline
    meaning: a detector that the others are measured against
    definition: A model that the others are compared with. It is listed without a rank.
  - &interval
    name: Interval
    meaning: the range that a rate would likely have in another such test
    definition: >-
      A 95% confidence interval: the range in which a rate would probably lie with other subjects of the same sort.
      The bootstrap finds it by computing the rate again on many random redraws of them, its replicates.
  - name: ACER
    meaning: average classification error rate, the mean of the two errors with the worst kind of attack
    definition: "Average classification error rate: the mean of BPCER and the worst species' APCER, at one threshold."
  - name: HTER
    meaning: half total error rate, the mean of the two errors with all attacks
    definition: "Half total error rate: the mean of BPCER and the pooled APCER, at one threshold."
  - name: FDR
    meaning: fairness discrepancy rate; 1 is even treatment
    definition: >-
      Fairness discrepancy rate: 1 minus the mean of the largest gap in APCER and the largest gap in BPCER between two
      countries. Higher is better.
  - name: GARBE
    meaning: Gini aggregation rate for biometric equitability; 0 is even treatment
    definition: >-
      Gini aggregation rate for biometric equitability: the mean of the Gini coefficients of the countries' APCERs and
      of their BPCERs. Lower is better.
  - name: BPNRR
    meaning: bona fide presentation non-response rate, the share of genuine cards that got no score
    definition: "Bona fide presentation non-response rate: the share of bona fide images that failed, which is to get no score."
  - name: APNRR
    meaning: attack presentation non-response rate, the share of attacks that got no score
    definition: "Attack presentation non-response rate: the share of a species' attacks that failed."
  - name: Doubtful
    meaning: a card whose corners the finder was not sure of
    definition: A card whose corners were found with a confidence under 0.5, so that the model saw the whole frame.

matching.html:
  - name: Threshold
    meaning: the score that divides matches from the rest
    definition: >-
      The setting of a matcher: the score that divides matches from the rest. The main one is the first that was given,
      or else that of the EER, on the development set if there is one.
  - name: Transaction
    meaning: all of one person's attempts to get in
    definition: The attempts of one person to pass as one identity, which get one decision.
  - name: FMR
    meaning: false match rate, the share of impostors' attempts that match
    definition: "False match rate: impostor comparisons that match, of those that gave a score."
  - name: FNMR
    meaning: false non-match rate, the share of genuine attempts turned away
    definition: "False non-match rate: genuine comparisons that do not match, of those that gave a score."
  - name: EER
    meaning: equal error rate, where both kinds of error are equally common; lower is better
    definition: "Equal error rate: where the straight line between two neighbouring points of the curve meets FMR = FNMR."
  - name: AUC
    meaning: area under the curve; higher is better, and 0.5 is a guess
    definition: "Area under the curve: the chance that a random genuine pair looks more alike than a random impostor pair."
  - name: DET
    meaning: detection error trade-off, one kind of error against the other
    definition: "Detection error trade-off: FNMR against FMR, for every threshold. Nearer the lower left is better."
  - *interval
  - name: IAPMR
    meaning: impostor attack presentation match rate, the share of attacks that match
    definition: "Impostor attack presentation match rate: presentation attacks that match, of those that gave a score."
  - name: PAD
    meaning: presentation attack detection, the check of the card
    definition: "Presentation attack detection: telling a genuine card from a print, a screen or a forgery."
  - name: FTA
    meaning: failure to acquire, the share of attempts that gave no score
    definition: "Failure-to-acquire rate: attempts that gave no score, of all attempts."
  - name: FTE
    meaning: failure to enrol, the share of people who could not register
    definition: "Failure-to-enrol rate: subjects who could not enrol, of all subjects."
  - name: FAR
    meaning: false accept rate, the share of impostors who get in
    definition: "False accept rate: impostor transactions that are accepted. One with no score is rejected."
  - name: FRR
    meaning: false reject rate, the share of genuine people kept out
    definition: "False reject rate: genuine transactions that are rejected. One with no score is rejected."
  - name: GFAR
    meaning: generalised false accept rate, which allows for people who could not register
    definition: "Generalised false accept rate: FAR (1 − FTE), and times (1 − FTE) again if impostors must enrol too."
  - name: GFRR
    meaning: generalised false reject rate, which counts people who could not register
    definition: "Generalised false reject rate: FTE + (1 − FTE) FRR."
  - name: Mated
    meaning: for someone who is on record
    definition: A search is mated if the gallery holds the person who is searched for, its mate.
  - name: CMC
    meaning: cumulative match characteristic, how often a search has the right person within a rank; higher is better
    definition: >-
      Cumulative match characteristic: mated searches whose mate is within a rank. Everyone who ties with the mate
      ranks before it.
  - name: FNIR
    meaning: false negative identification rate, the share of searches that miss someone on record
    definition: "False negative identification rate: mated searches whose mate is beyond the rank or does not match."
  - name: FPIR
    meaning: false positive identification rate, the share of searches for a stranger that find someone
    definition: "False positive identification rate: searches with no mate in which anyone matches."
  - name: Zoo
    meaning: users whose scores stand out, in classes named after animals
    definition: >-
      In Doddington's classes, goats are the 2.5% of users who match themselves worst, lambs the 2.5% who are easiest to
      imitate, and wolves the 2.5% who imitate best. The rest are sheep. Yager and Dunstone's go by the outer quartiles
      of how alike a user is to themselves and to others. Doves: high, low. Chameleons: high, high. Phantoms: low, low.
      Worms: low, high.

audit.html:
  - name: Bona fide
    meaning: genuine
    definition: An image of a genuine card, honestly shown. Any other image is an attack.
  - name: Subject
    meaning: the card or person that an image shows
    definition: The card or person that an image shows. Images of one subject are not independent evidence.
  - name: AUC
    meaning: area under the curve, here how well a cue tells attacks from genuine cards
    definition: >-
      Area under the curve: the chance that a regression on the cue scores an attack above a bona fide image. 0.5 is a
      guess, and 1 gives the label away. It is fitted on four fifths of the subjects and tried on the rest, in turn.
  - name: APCER
    meaning: attack presentation classification error rate, the share of attacks let through
    definition: "Attack presentation classification error rate: attacks accepted / attacks."
  - name: BPCER
    meaning: bona fide presentation classification error rate, the share of genuine cards turned away
    definition: "Bona fide presentation classification error rate: bona fide images rejected / bona fide images."
  - name: EXIF
    meaning: the notes that a camera writes into a file
    definition: "Exchangeable image file format: the notes that a camera writes into a file, such as its make."
  - name: Shortcut
    meaning: a fact of the file that gives the label away
    definition: A fact of the file, such as its size, that beats chance at telling the label. From an AUC of 0.9 it is an error.
  - name: Beats chance
    meaning: does better than shuffled labels allow
    definition: >-
      Chance is what the luckiest cue reaches when labels are shuffled between subjects, or between the captures of one
      subject. About one sound dataset in a hundred beats it.
  - name: Near duplicate
    meaning: the same picture, resized or recompressed
    definition: >-
      A picture that agrees with another in every cell of a 24 × 24 grid, as it does after resizing, recompressing or a
      change of tone. A cropped, turned or mirrored copy does not.
