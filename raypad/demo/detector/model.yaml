kind: python
entry: detector.py:load
higher: attack
