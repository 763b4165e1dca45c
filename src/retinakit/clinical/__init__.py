"""The 39 conditions and the rules that turn probabilities into referrals."""
