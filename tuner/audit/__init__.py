"""The study of Anelli et al., "Auditing Consumer- and Producer-Fairness in Graph Collaborative
Filtering" (ECIR 2023), on any data."""
